# Pad three splits to the same widths, and pad again only what has changed.
#
#   make -j -f configs/pipeline.mk DATA=corpus OUT=padded
#
# DATA holds the folders train, val and test. Or it is one dataset, and the splits are lists of its ids:
#
#   make -j -f configs/pipeline.mk DATA=corpus IDS=lists OUT=padded
#
# IDS then holds train.txt, val.txt and test.txt.

PADCLI ?= padcli
DATA ?= data
OUT ?= padded
IDS ?=
SPLITS := train val test

ifeq ($(IDS),)
ALL_DATA = $(foreach split,$(SPLITS),'$(DATA)/$(split)')
SPLIT_DATA = '$(DATA)/$*'
else
ALL_DATA = '$(DATA)'
SPLIT_DATA = '$(DATA)' --ids '$(IDS)/$*.txt'
endif

# Make would otherwise look for a way to compile each shard.
MAKEFLAGS += --no-builtin-rules

.PHONY: all
all: $(SPLITS:%=$(OUT)/%/manifest.json)

# The policy is made once, from all the splits, and is then yours to edit. Delete it to make it afresh.
$(OUT)/pad.yaml:
	mkdir -p '$(@D)'
	$(PADCLI) init $(ALL_DATA) > '$@.new'
	mv '$@.new' '$@'

# The manifest appears only when its split is whole. Under make -j, each padcli uses one core.
$(OUT)/%/manifest.json: $(OUT)/pad.yaml $(OUT)/%.d
	$(PADCLI) pad $(SPLIT_DATA) -o '$(@D)' -c '$(OUT)/pad.yaml' --depfile '$(OUT)/$*.d'

# A depfile lists a split's shards, their folders and its ids. If one is missing, padcli runs and writes it again.
DEPFILES := $(SPLITS:%=$(OUT)/%.d)
$(DEPFILES):
include $(wildcard $(DEPFILES))
