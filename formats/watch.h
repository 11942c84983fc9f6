/* Notices that an open file is written to, by anybody and by any means. That it is renamed,
 * removed, or replaced by another file under its name changes nothing for whoever holds it open. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct watch;

/* Holds the file open itself. Returns NULL, which never changes, for anything but a regular file.
 */
struct watch *watch_begin(int descriptor);
void watch_end(struct watch *watch);

/* Whether `descriptor` leads to the watched file. */
bool watch_covers(const struct watch *watch, int descriptor);

/* A quick look, which misses the writes of a program that already had the file open. */
bool watch_glimpses_change(struct watch *watch);

/* The last word. It may read the file again. */
bool watch_finds_change(struct watch *watch);
