// Counting the driver calls that cost a step its time.
#include <map>
#include <string>

#include "driver.h"

namespace fake {

static std::map<std::string, uint64_t> calls;

void count(const char *call) { calls[call]++; }

// Each context appends its own lines, in one write.
void report_calls() {
	const char *path = getenv("FAKE_GPU_CALLS");
	FILE *file = path && *path ? fopen(path, "a") : nullptr;
	if (!file) return;
	for (const auto &[call, times] : calls) fprintf(file, "%s %llu\n", call.c_str(), static_cast<unsigned long long>(times));
	fclose(file);
	calls.clear();
}

}  // namespace fake
