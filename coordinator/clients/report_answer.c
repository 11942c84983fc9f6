#include "coordinator/clients/report_answer.h"

#include "coordinator/clients/json.h"

#include <math.h>

void report_request(json_t *report, const struct job_request *request, const struct recipe *recipe)
{
    bool chosen = recipe != NULL, product = request->operation == OPERATION_MULTIPLY;
    struct matrix_layout outputs[JOB_OUTPUTS];
    job_outputs(request, outputs);
    put_text(report, "operation", operation_names[request->operation]);
    put_text(report, "method",
             product ? NULL : method_names[chosen ? recipe->method : request->method]);
    put_text(report, "split", product && chosen ? split_names[recipe->split] : NULL);
    put_integer_if(report, "block_size", chosen, chosen ? recipe->block_size : 0);
    put_integer(report, "rows", request->inputs[0].rows);
    put_integer(report, "columns", request->inputs[0].columns);
    put_integer(report, "result_rows", outputs[0].rows);
    put_integer(report, "result_columns", outputs[0].columns);
    put_real(report, "scale", request->scale);
    put_real(report, "shift", request->shift);
    put_new(report, "transpose_a", json_boolean(request->transpose_a));
    put_new(report, "transpose_b", json_boolean(request->transpose_b));
    put_new(report, "inverse_factors", json_boolean(request->inverse_factors));
    put_new(report, "diagonal", json_boolean(request->diagonal));
}

void report_verdict(json_t *report, const struct verdict *verdict)
{
    static const struct verdict none = {
        .residual = NAN, .rcond = NAN, .log_abs_det = NAN, .det_sign = NAN, .digits = NAN};
    if (verdict == NULL)
        verdict = &none;
    put_real(report, "residual", verdict->residual);
    put_real(report, "rcond", verdict->rcond);
    put_real(report, "log_abs_det", verdict->log_abs_det);
    put_integer_if(report, "det_sign", !isnan(verdict->det_sign),
                   (verdict->det_sign > 0) - (verdict->det_sign < 0));
    put_real(report, "digits", verdict->digits);
}
