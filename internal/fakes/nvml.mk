# The stand-in for NVML; fakes.mk includes this. To select an older driver's, put
# build/fakes/old-nvml first in LD_LIBRARY_PATH.

# The real nvml.h comes with go-nvml.
GO_NVML := github.com/NVIDIA/go-nvml
NVML_HEADERS = $(shell go mod download $(GO_NVML) && go list -m -f '{{.Dir}}' $(GO_NVML))/pkg/nvml
FAKE_NVML := $(FAKES)/libnvidia-ml.so.1 $(FAKES)/old-nvml/libnvidia-ml.so.1

fakes: $(FAKE_NVML)

# Each lacks the calls that the other uses in their place.
$(FAKES)/libnvidia-ml.so.1: NVML_LACKS := ClocksThrottleReasons|ViolationStatus
$(FAKES)/old-nvml/libnvidia-ml.so.1: NVML_LACKS := ClocksEventReasons|FieldValues|MigDevice
$(FAKES)/old-nvml/libnvidia-ml.so.1: NVML_VARIANT := -DOLD_DRIVER

# UCX links NVML, so as in libcuda every other call exists, and answers "not supported".
$(FAKE_NVML): $(wildcard $(FAKES_SOURCE)/nvml/*.[ch]) $(FAKES_SOURCE)/fakes.h $(FAKES_SOURCE)/nvml.mk go.mod
	@mkdir -p $(@D)
	$(CC) -E -P '$(NVML_HEADERS)/nvml.h' | sed -n 's/.*nvmlReturn_t  *\(nvml[A-Za-z0-9_]*\) *(.*/\1/p' | sort -u | grep -Ev '$(NVML_LACKS)' | \
		sed 's/.*/__attribute__((weak, visibility("default"))) int &(void) { return 3; }/' | \
		$(CC) -std=gnu11 -O1 -g -Wall -Wextra -Werror -fPIC -fvisibility=hidden $(NVML_VARIANT) -I$(FAKES_SOURCE) -isystem '$(NVML_HEADERS)' \
			-shared -Wl,-soname,libnvidia-ml.so.1 -Wl,-Bsymbolic -Wl,--no-undefined -o $@ $(filter %.c,$^) -x c -
