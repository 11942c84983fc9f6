/* Tells a job that kills its workers from one whose workers merely die. */
#include "coordinator/schedule/state.h"

const struct schema death_record_schema = SCHEMA(
    struct death_record, FIELD_SIGNED(struct death_record, deaths),
    FIELD_SIGNED(struct death_record, waves), FIELD_SIGNED(struct death_record, bytes),
    FIELD_DOUBLE(struct death_record, progress), FIELD_SIGNED(struct death_record, fatal_step),
    FIELD_SIGNED(struct death_record, fatalities), FIELD_SIGNED(struct death_record, most_workers));
