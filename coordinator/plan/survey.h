/* What the survey finds out for the verdict, and the equilibration that it chooses. */
#pragma once

#include "coordinator/plan/scan.h"

enum survey_number {
    FOUND_NORM,          /* |S|_1; for a product, the size that its rounding errors scale with */
    FOUND_LARGEST,       /* the largest magnitude in S */
    FOUND_LOG_FACTORS,   /* log det R C */
    FOUND_BADLY_SCALED,  /* 1 if the matrix as given is */
    FOUND_OTHER_SCALING, /* 1 if another way to equilibrate would give much different factors */
    FOUND_WEIGHED,       /* for a product, u^T A B v: one for each probe */
};

/* The values of a recipe's `scaling`, in the order in which they are tried. */
enum scaling {
    SCALING_FIRST, /* rows and then columns, or the reverse if that leaves the second less to do */
    SCALING_RUIZ,
    SCALING_REVERSED,
    SCALING_BALANCED, /* see balance.h */
    SCALING_COUNT
};

struct equilibration {
    struct scan scan; /* has the factors below, unless they are all 1 */
    struct scan_sums sums;
    double *row_factors, *column_factors;
    int64_t n;
};

/* Starts from the sums of the matrix as given, and leaves those of S. It sets the survey's two
 * numbers that are about scaling. */
bool equilibrate(struct equilibration *matrix, const struct job_request *request,
                 const struct recipe *recipe, struct survey *survey, struct error *error);
