#include "coherence.h"

#include <atomic>
#include <unordered_map>
#include <vector>

#include "fakes.h"

namespace fake {

bool caching;

namespace {

constexpr size_t LINE = 64, MOST_LINES = 1 << 19;

struct Line {
	char data[LINE];
	uint64_t dirty;  // a bit for each byte
	uint64_t epoch;  // in which it was read
};

std::unordered_map<char *, Line> lines;
std::vector<char *> dirty_lines;
uint64_t epoch = 1;

void copy_bytes(char *to, const char *from, uint64_t mask) {
	if (mask == ~uint64_t(0)) {
		memcpy(to, from, LINE);
		return;
	}
	for (size_t i = 0; i < LINE; i++)
		if (mask >> i & 1) to[i] = from[i];
}

void publish() {
	for (char *home : dirty_lines) {
		Line &line = lines[home];
		copy_bytes(home, line.data, line.dirty);
		line.dirty = 0;
	}
	dirty_lines.clear();
	std::atomic_thread_fence(std::memory_order_release);
}

bool is_armed(int line) {
	static const uint64_t disarmed = fake_setting("FAKE_GPU_NO_FENCE", 0);
	caching = true;
	return uint64_t(line) != disarmed;
}

}  // namespace

char *cached(char *bytes, size_t size, bool storing) {
	if (lines.size() >= MOST_LINES) settle();
	size_t offset = uintptr_t(bytes) % LINE;
	char *home = bytes - offset;
	Line &line = lines[home];
	if (storing) {
		if (line.dirty == 0) dirty_lines.push_back(home);
		line.dirty |= ((uint64_t(1) << size) - 1) << offset;
	} else if (line.epoch != epoch) {
		copy_bytes(line.data, home, ~line.dirty);
		line.epoch = epoch;
	}
	return line.data + offset;
}

void acquire(int line) {
	std::atomic_thread_fence(std::memory_order_acquire);
	if (is_armed(line)) epoch++;
}

void release(int line) {
	if (is_armed(line)) publish();
}

void settle() {
	if (lines.empty()) return;
	publish();
	lines = {};
}

}  // namespace fake
