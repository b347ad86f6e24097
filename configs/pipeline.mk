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

# Make sees only files, so each of these holds the values of some variables, and is written again when they differ.
DATA_RECORD := $(OUT)/.data
RECORD := $(OUT)/.variables
VARIABLES = DATA=($(DATA)) IDS=($(IDS)) NORMALIZE=($(NORMALIZE)) PADCLI=($(PADCLI))
ifneq ($(ALL_DATA),$(shell cat '$(DATA_RECORD)' 2>/dev/null))
.PHONY: $(DATA_RECORD)
endif
ifneq ($(VARIABLES),$(shell cat '$(RECORD)' 2>/dev/null))
.PHONY: $(RECORD)
endif
$(DATA_RECORD): TEXT = $(ALL_DATA)
$(RECORD): TEXT = $(VARIABLES)
$(DATA_RECORD) $(RECORD):
	@mkdir -p '$(@D)'
	@printf '%s\n' '$(subst ','\'',$(TEXT))' > '$@'

# The policy is made from all the splits, and is then yours to edit. Other data replaces it only while it equals
# the copy of what init wrote. That is asked again after init, which may take long. Delete it to make it afresh.
AS_MADE := $(OUT)/.pad.yaml.as-made
IS_UNEDITED = [ ! -e '$@' ] || cmp -s '$@' '$(AS_MADE)'
.PRECIOUS: $(OUT)/pad.yaml
$(OUT)/pad.yaml: $(DATA_RECORD)
	if $(IS_UNEDITED); then $(PADCLI) init $(ALL_DATA) > '$@.new'; fi
	@if $(IS_UNEDITED); then cp '$@.new' '$(AS_MADE)' && mv '$@.new' '$@'; \
	else rm -f '$@.new' && touch '$@' && echo 'Kept $@, which may hold your edits. Delete it to make it afresh.'; fi

# The manifest appears only when its split is whole. Under make -j, each padcli uses one core.
# The statistics depend on the same files as the training split, so one rule makes both. Equal ones keep their time.
$(OUT)/train/manifest.json: $(OUT)/%/manifest.json: $(OUT)/pad.yaml $(OUT)/%.d $(RECORD)
ifeq ($(NORMALIZE),yes)
	$(PADCLI) stats $(SPLIT_DATA) -c '$(OUT)/pad.yaml' > '$(STATS).new'
	if cmp -s '$(STATS).new' '$(STATS)'; then rm '$(STATS).new'; else mv '$(STATS).new' '$(STATS)'; fi
endif
	$(PAD)

# The other splits wait for those statistics.
$(OUT)/%/manifest.json: $(OUT)/pad.yaml $(OUT)/%.d $(RECORD) $(STATS_MAKER)
	$(PAD)

# A depfile lists a split's shards, their folders, its ids and the statistics. If one is missing, padcli writes it again.
DEPFILES := $(SPLITS:%=$(OUT)/%.d)
$(DEPFILES):
include $(wildcard $(DEPFILES))
