#include "coordinator/store/schemas.h"

#include "linalg/planner.h"

static const struct schema cluster_size_schema =
    SCHEMA(struct cluster_size, FIELD_SIGNED(struct cluster_size, workers),
           FIELD_SIGNED(struct cluster_size, threads), FIELD_SIGNED(struct cluster_size, memory));

const struct schema recipe_schema =
    SCHEMA(struct recipe, FIELD_AT_MOST(struct recipe, method, METHOD_BLOCK_RECURSIVE),
           FIELD_AT_MOST(struct recipe, split, SPLIT_GRID), FIELD_SIGNED(struct recipe, block_size),
           FIELD_SIGNED(struct recipe, scaling), FIELD_UNSIGNED(struct recipe, seed),
           FIELD_STRUCT(struct recipe, cluster, &cluster_size_schema),
           FIELD_SIGNED(struct recipe, ordering),
           FIELD_AT_MOST(struct recipe, refinement, REFINEMENT_CORRECTED));

const struct schema survey_schema =
    SCHEMA(struct survey, FIELD_DOUBLE_ARRAY(struct survey, numbers));

const struct schema verdict_schema = SCHEMA(
    struct verdict, FIELD_DOUBLE(struct verdict, residual), FIELD_DOUBLE(struct verdict, rcond),
    FIELD_DOUBLE(struct verdict, log_abs_det), FIELD_DOUBLE(struct verdict, det_sign),
    FIELD_DOUBLE(struct verdict, digits), FIELD_DOUBLE(struct verdict, float32_digits),
    FIELD_DOUBLE(struct verdict, det_digits), FIELD_AT_MOST(struct verdict, limit, LIMIT_COUNT - 1),
    FIELD_AT_MOST(struct verdict, float32_limit, LIMIT_COUNT - 1),
    FIELD_BOOL(struct verdict, indefinite));
