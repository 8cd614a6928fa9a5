# The stand-in for NCCL. It is part of fakes.mk.

NCCL_HEADERS := build/nccl/include
FAKE_NCCL_OBJECTS := $(patsubst %,$(FAKES_OBJECTS)/nccl-%.o,communicator group transfer)

fakes: $(FAKES)/libnccl.so.2 $(FAKES)/nccl-misuse

# One run of the script installs both headers, so two must not start at once.
$(NCCL_HEADERS)/nccl.h: | $(CUDA_HEADERS)/cuda.h
	scripts/install-cuda.sh

$(FAKES_OBJECTS)/nccl-%.o: $(FAKES_SOURCE)/nccl/%.cc $(FAKES_SOURCE)/nccl.mk | $(NCCL_HEADERS)/nccl.h
	@mkdir -p $(@D)
	$(CXX) $(FAKES_CXXFLAGS) -isystem $(NCCL_HEADERS) -MMD -MP -c -o $@ $<

$(FAKES)/libnccl.so.2: $(FAKE_NCCL_OBJECTS) $(FAKES)/libcuda.so.1
	$(CXX) -shared -pthread -Wl,-soname,libnccl.so.2 -Wl,-rpath,'$$ORIGIN' -Wl,--no-undefined -o $@ $^

$(FAKES)/nccl-misuse: $(FAKES_OBJECTS)/nccl-misuse.o $(FAKES)/libnccl.so.2 $(FAKES)/libcuda.so.1
	$(CXX) -pthread -Wl,-rpath,'$$ORIGIN' -o $@ $^
