#include "wrap.h"

#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

int __real_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *), void *argument);
void *__real_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset);

static int quiet;

static unsigned long long soft_limit(int resource) {
	struct rlimit limit = {.rlim_cur = RLIM_INFINITY};
	getrlimit(resource, &limit);
	return limit.rlim_cur;
}

// glibc passes the program's arguments to constructors, which run before Go's runtime starts.
__attribute__((constructor)) static void set_up(int argc, char **argv) {
	quiet = argc > 1 && strcmp(argv[1], LIMITS_QUIET_ARGUMENT) == 0;
	// malloc would reserve 64 MiB for each thread while it can, and leave too little for the rest.
	if (soft_limit(RLIMIT_AS) < 4ULL << 30) mallopt(M_ARENA_MAX, 1);
}

int limits_has_address_limit(void) { return soft_limit(RLIMIT_AS) != RLIM_INFINITY; }

void limits_explain(int status, char *text) {
	const char *threads = "too few processes are allowed, and each thread counts as one";
	if (status == LIMITS_NO_ADDRESS_SPACE) {
		snprintf(text, LIMITS_TEXT_SIZE, "too little address space: ulimit -v is %llu KiB; raise it, or set it to unlimited", soft_limit(RLIMIT_AS) >> 10);
	} else if (status == LIMITS_NO_THREADS && soft_limit(RLIMIT_NPROC) != RLIM_INFINITY) {
		snprintf(text, LIMITS_TEXT_SIZE, "%s; raise ulimit -u from %llu, or the cgroup's pids.max", threads, soft_limit(RLIMIT_NPROC));
	} else if (status == LIMITS_NO_THREADS) {
		snprintf(text, LIMITS_TEXT_SIZE, "%s; raise the cgroup's pids.max", threads);
	}
}

// Only the first thread to get here reports. The others wait for its exit.
static _Noreturn void exit_at_limit(int status) {
	static char exiting;
	if (__atomic_test_and_set(&exiting, __ATOMIC_SEQ_CST)) {
		for (;;) pause();
	}
	if (quiet) _exit(status);
	char text[LIMITS_TEXT_SIZE];
	limits_explain(status, text);
	fprintf(stderr, "epbench: %s\n", text); // stderr has no buffer to allocate
	_exit(1);
}

// pthread_create fails with EAGAIN for either limit, so this tries to map a stack as it would.
static int stack_fits(const pthread_attr_t *attributes) {
	size_t size = 8 << 20;
	if (attributes) pthread_attr_getstacksize(attributes, &size);
	size += 1 << 20; // for its guard and thread-local storage
	void *stack = __real_mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (stack == MAP_FAILED) return 0;
	munmap(stack, size);
	return 1;
}

// A shortage may pass, so this tries as often and as long as Go's runtime does.
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *), void *argument) {
	for (int tries = 1; tries <= 20; tries++) {
		int error = __real_pthread_create(thread, attributes, start, argument);
		if (error != EAGAIN) return error;
		usleep(tries * 1000);
	}
	exit_at_limit(limits_has_address_limit() && !stack_fits(attributes) ? LIMITS_NO_ADDRESS_SPACE : LIMITS_NO_THREADS);
}

void *__wrap_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
	void *mapped = __real_mmap(address, size, protection, flags, fd, offset);
	// Go takes new addresses with just these flags. A library that is linked in uses others
	// for what it can do without, such as huge pages.
	int by_runtime = flags == (MAP_PRIVATE | MAP_ANONYMOUS);
	if (mapped == MAP_FAILED && errno == ENOMEM && by_runtime && limits_has_address_limit()) exit_at_limit(LIMITS_NO_ADDRESS_SPACE);
	return mapped;
}
