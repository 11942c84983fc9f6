/* The schemas here are the state directory's format: add fields only at their ends, or raise
 * JOB_STORE_FORMAT. */
#include "coordinator/job_record.h"

#include "coordinator/plan/schemas.h"

const char *const job_state_names[] = {"queued", "running", "done", "failed", "cancelled"};
const char *const result_state_names[] = {NULL, "stored", "fetched", "deleted"};

static const struct schema round_schema =
    SCHEMA(struct round_record, FIELD_UNSIGNED(struct round_record, id),
           FIELD_SIGNED(struct round_record, number),
           FIELD_STRUCT(struct round_record, recipe, &recipe_schema),
           FIELD_UNSIGNED(struct round_record, fingerprint),
           FIELD_DOUBLE_ARRAY(struct round_record, survey.numbers),
           FIELD_UNSIGNED(struct round_record, survey_checksum),
           FIELD_UNSIGNED(struct round_record, workers));

const struct schema job_record_schema = SCHEMA(
    struct job_record, FIELD_STRUCT(struct job_record, submission, &submission_schema),
    FIELD_AT_MOST(struct job_record, state, JOB_CANCELLED),
    FIELD_AT_MOST(struct job_record, result, RESULT_DELETED),
    FIELD_STRUCT(struct job_record, error, &answer_schema),
    FIELD_DOUBLE(struct job_record, submitted_at), FIELD_DOUBLE(struct job_record, ended_at),
    FIELD_DOUBLE(struct job_record, fetched_at), FIELD_BOOL(struct job_record, uploaded),
    FIELD_UNSIGNED_ARRAY(struct job_record, checksums),
    FIELD_STRUCT(struct job_record, round, &round_schema),
    FIELD_UNSIGNED(struct job_record, edition), FIELD_SIGNED(struct job_record, result_bytes),
    FIELD_DOUBLE(struct job_record, verdict.residual),
    FIELD_DOUBLE(struct job_record, verdict.rcond),
    FIELD_DOUBLE(struct job_record, verdict.log_abs_det),
    FIELD_DOUBLE(struct job_record, verdict.det_sign),
    FIELD_DOUBLE(struct job_record, verdict.digits),
    FIELD_STRUCT(struct job_record, ledger, &ledger_schema));
