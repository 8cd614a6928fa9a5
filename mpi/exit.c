#define _GNU_SOURCE
#include "calls.h"

#include <dlfcn.h>
#include <link.h>
#include <stddef.h>

// Runs the library's destructors, one of which runs its atexit handlers.
// dlclose would too, but only if nothing else holds the library, and it would
// unmap the code of threads that may still run.
void mpi_run_exit_handlers(void) {
	Dl_info info;
	struct link_map *library;
	if (!dladdr1((void *)mpi.Improbe, &info, (void **)&library, RTLD_DL_LINKMAP)) return;

	void (**destructors)(void) = NULL;
	size_t count = 0;
	for (const ElfW(Dyn) *entry = library->l_ld; entry->d_tag != DT_NULL; entry++) {
		if (entry->d_tag == DT_FINI_ARRAY) destructors = (void *)(library->l_addr + entry->d_un.d_ptr);
		if (entry->d_tag == DT_FINI_ARRAYSZ) count = entry->d_un.d_val / sizeof *destructors;
	}
	while (count > 0) destructors[--count]();
}
