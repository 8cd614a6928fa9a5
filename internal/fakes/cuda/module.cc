// Modules and launches. The PTX does not run, but it must suit the GPU and
// declare the kernel that runs in its place.
#include <list>
#include <string>

#include "grid.h"

using namespace fake;

struct CUfunc_st {
	const Kernel *kernel;
	unsigned max_threads;
};

struct CUmod_st {
	std::string ptx;
	std::list<CUfunc_st> functions;
};

// number_after returns the number that follows a text in the PTX, or 0.
static unsigned number_after(const std::string &ptx, const std::string &text) {
	size_t at = ptx.find(text);
	return at == std::string::npos ? 0 : unsigned(atoi(ptx.c_str() + at + text.size()));
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
	ENTER(check_context());
	if (fake_fault("no-jit")) return CUDA_ERROR_JIT_COMPILER_NOT_FOUND;
	std::string ptx = static_cast<const char *>(image);
	int target = int(number_after(ptx, ".target sm_"));
	if (target == 0 || target > capability())
		return complain(CUDA_ERROR_INVALID_PTX, "PTX for sm_%d cannot run on sm_%d", target, capability());
	*module = new CUmod_st{std::move(ptx), {}};
	return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
	ENTER(check_context());
	delete module;
	return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
	ENTER(check_context());
	const Kernel *kernel = Kernel::all;
	while (kernel && strcmp(kernel->name, name) != 0) kernel = kernel->next;
	size_t begin = module->ptx.find(std::string(".entry ") + name + "(");
	if (!kernel || begin == std::string::npos) return CUDA_ERROR_NOT_FOUND;

	std::string heading = module->ptx.substr(begin, module->ptx.find('{', begin) - begin);
	if (number_after(heading, "_param_0[") != kernel->args_size)
		return complain(CUDA_ERROR_INVALID_PTX, "%s takes other arguments in the PTX; run scripts/ptx.sh and make fakes", name);
	unsigned bound = number_after(heading, ".maxntid ");
	*function = &module->functions.emplace_back(CUfunc_st{kernel, bound ? bound : MAX_BLOCK_THREADS});
	return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void **parameters,
                        void **extra) {
	ENTER(check_stream(stream));
	if (!function) return CUDA_ERROR_INVALID_HANDLE;
	if (blocks == 0 || blocks > INT32_MAX || threads == 0 || threads > function->max_threads || !parameters || extra)
		return CUDA_ERROR_INVALID_VALUE;
	if (grid_y != 1 || grid_z != 1 || block_y != 1 || block_z != 1 || shared_bytes != 0)
		return complain(CUDA_ERROR_NOT_SUPPORTED, "only one dimension and static shared memory are emulated");

	const Kernel *kernel = function->kernel;
	const char *bytes = static_cast<const char *>(parameters[0]);
	count("launch");
	stream->launched = true;
	stream->pending.emplace_back([=, args = std::vector<char>(bytes, bytes + kernel->args_size)] {
		return run_grid(*kernel, blocks, threads, args.data());
	}, true);
	return CUDA_SUCCESS;
}
