#include <string.h>

#include "driver.h"

void epbench_cpu_copy(const struct copy *copies, int64_t count) {
	for (const struct copy *copy = copies; copy < copies + count; copy++)
		if (copy->size > 0)
			memmove((void *)copy->to, (const void *)copy->from, copy->size);
	publish_stores();
}
