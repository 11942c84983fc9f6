/* What a run of cells in a table's head consists of, along a row or down a column. */
#pragma once

#include "invctl/formats/table.h"

struct census {
    int64_t cells, texts, numbers, integers, adorned;
    int64_t rises, steps, repeats; /* cells above the one before, by exactly 1, or the same */
    double first, last, least, most;
};

struct census census_along(const struct table_head *head, int row, int64_t from);
struct census census_down(const struct table_head *head, int from, int64_t column);

bool census_all_integers(struct census census);
bool census_ascends(struct census census);

/* 0, 1, 2, ... or 1, 2, 3, ... */
bool census_counts_up(struct census census);

/* Whether the row's cells after the first are those of the first column below it. */
bool census_mirrors(const struct table_head *head, int row);
bool census_mirrors_from(const struct table_head *head, int row, int64_t from);

/* The square of numbers below a row and right of the first column, as far as the head shows it. */
struct interior {
    bool symmetric, whole;
    bool hollow;                    /* its diagonal is zero */
    bool whole_edge, distinct_edge; /* of the row's cells above it */
};

struct interior census_interior(const struct table_head *head, int row);
