# `make demo` inverts a generated matrix on a private cluster of two workers.
DEMO_SIZE ?= 3000

.PHONY: demo
demo: $(PROGRAMS)
	@mkdir -p $(BUILD)/demo
	$(BUILD)/bin/invctl generate --size $(DEMO_SIZE) -o $(BUILD)/demo/A.npy
	$(BUILD)/bin/invctl run invert $(BUILD)/demo/A.npy -o $(BUILD)/demo/X.npy --workers 2
	$(BUILD)/bin/invctl verify $(BUILD)/demo/A.npy $(BUILD)/demo/X.npy
