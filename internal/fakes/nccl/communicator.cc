// Making and ending communicators, and reporting errors.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cstdarg>
#include <string>

#include "library.h"

using namespace fake;

namespace {

char last_error[1024];

struct UniqueId {
	int pid, file;
	uint64_t inode;
};

std::string in_proc(int pid, const std::string &name) { return "/proc/" + std::to_string(pid) + "/" + name; }

SharedFile *map_shared(const UniqueId &unique_id) {
	std::string path = in_proc(unique_id.pid, "fd/" + std::to_string(unique_id.file));
	struct stat status;
	if (stat(path.c_str(), &status) != 0 || status.st_ino != unique_id.inode) return nullptr;
	int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
	if (file < 0) return nullptr;
	void *shared = mmap(nullptr, sizeof(SharedFile), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, file, 0);
	close(file);
	return shared == MAP_FAILED ? nullptr : static_cast<SharedFile *>(shared);
}

ncclResult_t join(CommState &state) {
	Member *members = state.shared->members, &self = members[state.rank];
	if (self.pid.exchange(getpid()) != 0) return complain(ncclInvalidUsage, "rank %d has already joined", state.rank);
	self.ranks = state.ranks;
	memcpy(self.uuid, fake_gpu_at(state.gpu).uuid, sizeof self.uuid);
	gethostname(self.host, sizeof self.host - 1);
	self.joined = true;

	for (int rank = 0; rank < state.ranks; rank++) block_until([&] { return members[rank].joined.load(); });
	for (int rank = 0; rank < state.ranks; rank++) {
		if (members[rank].ranks != state.ranks) return complain(ncclInvalidUsage, "rank %d counts %d ranks", rank, members[rank].ranks);
		for (int other = 0; other < rank; other++)
			if (memcmp(members[rank].uuid, members[other].uuid, sizeof self.uuid) == 0)
				return complain(ncclInvalidUsage, "Duplicate GPU detected : rank %d and rank %d", other, rank);
	}
	return ncclSuccess;
}

// The real proxy thread stays until the other ranks of its node have left or died.
ncclResult_t leave(ncclComm_t comm) {
	Member *members = comm->state->shared->members, &self = members[comm->state->rank];
	self.left = true;
	for (int rank = 0; rank < comm->state->ranks; rank++) {
		Member &other = members[rank];
		if (strcmp(other.host, self.host) != 0) continue;
		block_until([&] { return other.left || access(in_proc(other.pid, "exe").c_str(), F_OK) != 0; });
	}
	delete comm;
	return ncclSuccess;
}

}  // namespace

fake::CommState::~CommState() {
	if (shared) munmap(shared, sizeof(SharedFile));
}

ncclResult_t fake::complain(ncclResult_t code, const char *format, ...) {
	va_list values;
	va_start(values, format);
	vsnprintf(last_error, sizeof last_error, format, values);
	va_end(values);
	return code;
}

const char *ncclGetLastError(ncclComm_t) { return last_error; }

const char *ncclGetErrorString(ncclResult_t code) {
	switch (code) {
	case ncclSuccess: return "no error";
	case ncclUnhandledCudaError: return "unhandled cuda error (run with NCCL_DEBUG=INFO for details)";
	case ncclSystemError: return "unhandled system error (run with NCCL_DEBUG=INFO for details)";
	case ncclInvalidArgument: return "invalid argument (run with NCCL_DEBUG=WARN for details)";
	case ncclInvalidUsage: return "invalid usage (run with NCCL_DEBUG=WARN for details)";
	default: return "unknown result code";
	}
}

ncclResult_t ncclGetVersion(int *version) {
	*version = int(fake_setting("FAKE_NCCL_VERSION", NCCL_VERSION_CODE));
	return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
	if (fake_fault("no-nccl-network")) return complain(ncclSystemError, "Bootstrap : no socket interface found");
	int file = memfd_create("fake-nccl", MFD_CLOEXEC);
	struct stat status;
	if (file < 0 || ftruncate(file, sizeof(SharedFile)) != 0 || fstat(file, &status) != 0) {
		complain(ncclSystemError, "make the shared file: %m");
		close(file);
		return ncclSystemError;
	}
	UniqueId unique_id = {getpid(), file, status.st_ino};
	*id = {};
	memcpy(id, &unique_id, sizeof unique_id);
	return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int ranks, ncclUniqueId id, int rank) {
	*comm = nullptr;
	if (rank < 0 || rank >= ranks || ranks > MAX_RANKS) return complain(ncclInvalidArgument, "Invalid rank requested : %d/%d", rank, ranks);
	if (!fake_setting("NCCL_COMM_BLOCKING", 1)) return complain(ncclInvalidUsage, "NCCL_COMM_BLOCKING=0 would make calls return early");
	auto state = std::make_shared<CommState>();
	state->rank = rank;
	state->ranks = ranks;
	state->gpu = fake_cuda_current_gpu();
	if (state->gpu < 0) return complain(ncclInvalidUsage, "the thread has no context, so it would get the first GPU");

	UniqueId unique_id;
	memcpy(&unique_id, &id, sizeof unique_id);
	state->shared = map_shared(unique_id);
	if (!state->shared) return complain(ncclSystemError, "the unique id is used up, or its maker is out of reach");
	ncclResult_t result = join(*state);
	if (unique_id.pid == getpid()) close(unique_id.file);
	if (result == ncclSuccess) *comm = new ncclComm{state};
	return result;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *failure) {
	if (!comm) return complain(ncclInvalidArgument, "comm argument is NULL");
	*failure = comm->state->failure;
	return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
	if (!comm) return ncclSuccess;
	if (comm->state.use_count() > 1) return complain(ncclInvalidUsage, "destroying a communicator with transfers under way may hang");
	return leave(comm);
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
	if (!comm) return ncclSuccess;
	comm->state->aborted = true;
	return leave(comm);
}
