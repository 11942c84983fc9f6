/* Ctrl-C. It ends invctl on the spot with STATUS_INTERRUPTED, which is safe at any moment: files
 * have no names until they are whole, and a private cluster dies with its parent. */
#pragma once

/* Sets what Ctrl-C prints from now on. Only the main thread may call it. */
__attribute__((format(printf, 1, 2))) void interrupt_says(const char *format, ...);

/* From the moment that outputs get their names, the command must run to its end. This also turns
 * off the other signals that ask a process to stop. */
void interrupt_ignore(void);
