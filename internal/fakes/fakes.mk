# Test-only stand-ins for NVIDIA's libraries, selected by
# LD_LIBRARY_PATH=build/fakes. `make fakes` builds them.

FAKES_SOURCE := internal/fakes
FAKES := build/fakes
FAKES_OBJECTS := $(FAKES)/objects
CUDA_HEADERS := build/cuda/headers

# Kernels must round as written. Fibers switch stacks, which a shadow stack
# would take for an attack.
FAKES_CXXFLAGS := -std=c++17 -O2 -g -Wall -Wextra -Werror -Wno-unknown-pragmas -fPIC -pthread \
	-fvisibility=hidden -ffp-contract=off -fcf-protection=none \
	-I$(FAKES_SOURCE) -Iinternal/device/cuda -isystem $(CUDA_HEADERS)

FAKE_CUDA_OBJECTS := $(patsubst %,$(FAKES_OBJECTS)/%.o,calls coherence context devices dmabuf fiber graph grid ipc kernels memory module pointers stream)

.PHONY: fakes
fakes: $(FAKES)/libcuda.so.1 $(FAKES)/cuda-misuse

$(CUDA_HEADERS)/cuda.h:
	scripts/install-cuda.sh

$(FAKES_OBJECTS)/%.o: $(FAKES_SOURCE)/cuda/%.cc $(FAKES_SOURCE)/fakes.mk | $(CUDA_HEADERS)/cuda.h
	@mkdir -p $(@D)
	$(CXX) $(FAKES_CXXFLAGS) -MMD -MP -c -o $@ $<

$(FAKES_OBJECTS)/kernels.o: FAKES_CXXFLAGS += -O3

# UCX and MPI load whatever libcuda they find, and a missing symbol would kill
# them. So every other call in cuda.h exists, and answers "not supported".
$(FAKES_OBJECTS)/unsupported.o: $(FAKES_SOURCE)/fakes.mk | $(CUDA_HEADERS)/cuda.h
	@mkdir -p $(@D)
	$(CC) -E -P $(CUDA_HEADERS)/cuda.h | sed -n 's/.*CUresult  *\(cu[A-Za-z0-9_]*\) *(.*/\1/p' | sort -u | \
		sed 's/.*/__attribute__((weak)) int &(void) { return 801; }/' | $(CC) -O1 -fPIC -x c -c -o $@ -

$(FAKES)/libcuda.so.1: $(FAKE_CUDA_OBJECTS) $(FAKES_OBJECTS)/unsupported.o
	$(CXX) -shared -pthread -Wl,-soname,libcuda.so.1 -Wl,-Bsymbolic -Wl,--no-undefined -o $@ $^

$(FAKES)/cuda-misuse: $(FAKE_CUDA_OBJECTS) $(FAKES_OBJECTS)/misuse.o
	$(CXX) -pthread -o $@ $^

include $(FAKES_SOURCE)/nccl.mk

-include $(wildcard $(FAKES_OBJECTS)/*.d)
include $(FAKES_SOURCE)/nvml.mk
