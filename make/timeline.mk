# The assembler embeds the page's template, so the compiler's dependency file misses it.
$(BUILD)/obj/invctl/timeline_html.o: invctl/timeline.html
