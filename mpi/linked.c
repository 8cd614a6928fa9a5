//go:build static

// Stands in for dlsym, and for what a static MPICH lacks.
#include <stddef.h>
#include <string.h>

#define EACH_CALL(X)                                                                                 \
	X(Get_library_version) X(Error_string) X(Init_thread) X(Finalize) X(Abort) X(Comm_set_errhandler) \
	X(Comm_rank) X(Comm_size) X(Comm_dup) X(Ibarrier) X(Isend) X(Irecv) X(Improbe) X(Imrecv)          \
	X(Get_count) X(Test) X(Testsome) X(Cancel) X(Request_free)

// Only their addresses are taken here; calls.h has their types.
#define DECLARE(call) void MPI_##call(void);
EACH_CALL(DECLARE)

void *mpi_linked_symbol(const char *name) {
#define MATCH(call) \
	if (strcmp(name, "MPI_" #call) == 0) return (void *)MPI_##call;
	EACH_CALL(MATCH)
	return NULL;
}

// There is no static udev. hwloc asks it only about disks, and copes with no answer.
void *udev_new(void) { return NULL; }
void *udev_unref(void *udev) { return NULL; }
void *udev_device_new_from_subsystem_sysname(void *udev, const char *subsystem, const char *name) { return NULL; }
const char *udev_device_get_property_value(void *device, const char *key) { return NULL; }
void *udev_device_unref(void *device) { return NULL; }
