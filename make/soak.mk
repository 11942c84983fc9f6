# `make soak` runs real processes under random faults. SEED=N ROUNDS=1 replays a round.
.PHONY: soak
soak: $(PROGRAMS)
	@$(TOOL_PYTHON) -m soak --directory $(BUILD)/soak $(if $(ROUNDS),--rounds $(ROUNDS)) \
		$(if $(SEED),--seed $(SEED)) $(if $(LANES),--lanes $(LANES)) $(SOAK_FLAGS)
