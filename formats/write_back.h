/* A thread that sends a file to its disk while the file is being written, by whatever process, so
 * that little is left for the flush at the end. */
#pragma once

struct write_back;

/* The descriptor is borrowed. Returns NULL if no thread can be started, which only costs time. */
struct write_back *write_back_start(int descriptor);
void write_back_stop(struct write_back *write_back);
