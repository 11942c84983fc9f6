/* Octave's `save` describes a variable in comments, and only some types are then a table. */
#pragma once

#include "common/matrix_file.h"
#include "formats/records.h"

/* Zeroed, it has seen no such comments. */
struct octave {
    bool typed;
    int64_t rows, columns;
};

/* Takes a line above the table, and refuses a type whose numbers are not rows of the matrix. */
bool octave_take_comment(struct octave *octave, struct record record, struct error *error);

/* Refuses a table that is not the variable described, as when several were saved. */
bool octave_check_shape(const struct octave *octave, struct matrix_layout layout,
                        struct error *error);
