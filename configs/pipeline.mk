# Pad three splits to the same widths, and pad again only what has changed.
#
#   make -j -f configs/pipeline.mk DATA=corpus OUT=padded
#
# DATA holds the folders train, val and test. Or it is one dataset, and the splits are lists of its ids:
#
#   make -j -f configs/pipeline.mk DATA=corpus IDS=lists OUT=padded
#
# IDS then holds train.txt, val.txt and test.txt.
#
# With NORMALIZE=yes, every float field, labels too, is normalised by the statistics of the training split.

PADCLI ?= padcli
DATA ?= data
OUT ?= padded
IDS ?=
NORMALIZE ?= no
SPLITS := train val test

ifeq ($(IDS),)
ALL_DATA = $(foreach split,$(SPLITS),'$(DATA)/$(split)')
SPLIT_DATA = '$(DATA)/$*'
else
ALL_DATA = '$(DATA)'
SPLIT_DATA = '$(DATA)' --ids '$(IDS)/$*.txt'
endif

STATS := $(OUT)/stats.json
ifeq ($(NORMALIZE),yes)
STATS_MAKER := $(OUT)/train/manifest.json
# With no float field the file holds {}, and there is nothing to normalise.
CHOOSE_STATS = if grep -q mean '$(STATS)'; then set -- --set 'normalize=$(STATS)'; fi;
else ifneq ($(NORMALIZE),no)
$(error NORMALIZE is '$(NORMALIZE)'. Use yes or no)
endif

PAD = $(CHOOSE_STATS) $(PADCLI) pad $(SPLIT_DATA) -o '$(@D)' -c '$(OUT)/pad.yaml' --depfile '$(OUT)/$*.d' "$$@"

# Make would otherwise look for a way to compile each shard.
MAKEFLAGS += --no-builtin-rules

.PHONY: all
all: $(SPLITS:%=$(OUT)/%/manifest.json)

# The policy is made once, from all the splits, and is then yours to edit. Delete it to make it afresh.
$(OUT)/pad.yaml:
	mkdir -p '$(@D)'
	$(PADCLI) init $(ALL_DATA) > '$@.new'
	mv '$@.new' '$@'

# This file's name records NORMALIZE, so that another value pads again.
CHOICE := $(OUT)/.normalize-$(NORMALIZE)
$(CHOICE): | $(OUT)/pad.yaml
	rm -f '$(OUT)'/.normalize-*
	touch '$@'

# The manifest appears only when its split is whole. Under make -j, each padcli uses one core.
# The statistics depend on the same files as the training split, so one rule makes both. Equal ones keep their time.
$(OUT)/train/manifest.json: $(OUT)/%/manifest.json: $(OUT)/pad.yaml $(OUT)/%.d $(CHOICE)
ifeq ($(NORMALIZE),yes)
	$(PADCLI) stats $(SPLIT_DATA) -c '$(OUT)/pad.yaml' > '$(STATS).new'
	if cmp -s '$(STATS).new' '$(STATS)'; then rm '$(STATS).new'; else mv '$(STATS).new' '$(STATS)'; fi
endif
	$(PAD)

# The other splits wait for those statistics.
$(OUT)/%/manifest.json: $(OUT)/pad.yaml $(OUT)/%.d $(CHOICE) $(STATS_MAKER)
	$(PAD)

# A depfile lists a split's shards, their folders, its ids and the statistics. If one is missing, padcli writes it again.
DEPFILES := $(SPLITS:%=$(OUT)/%.d)
$(DEPFILES):
include $(wildcard $(DEPFILES))
