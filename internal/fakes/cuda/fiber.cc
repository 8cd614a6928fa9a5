#include "fiber.h"

#define SWITCH_FIBER(body) \
	asm(".pushsection .text\n.p2align 4\n.globl switch_fiber\n.hidden switch_fiber\nswitch_fiber:\n" body ".popsection")

#if defined(__x86_64__)

// Six registers, where to resume, and a word that aligns the stack as a call would.
constexpr int FRAME_WORDS = 8, RESUME_WORD = 6;
SWITCH_FIBER(R"(
	push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
	mov %rsp, (%rdi)
	mov %rsi, %rsp
	pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
	ret
)");

#elif defined(__aarch64__)

constexpr int FRAME_WORDS = 20, RESUME_WORD = 11;
SWITCH_FIBER(R"(
	sub sp, sp, #160
	stp x19, x20, [sp, #0];  stp x21, x22, [sp, #16]; stp x23, x24, [sp, #32]
	stp x25, x26, [sp, #48]; stp x27, x28, [sp, #64]; stp x29, x30, [sp, #80]
	stp d8, d9, [sp, #96];   stp d10, d11, [sp, #112]
	stp d12, d13, [sp, #128]; stp d14, d15, [sp, #144]
	mov x2, sp
	str x2, [x0]
	mov sp, x1
	ldp x19, x20, [sp, #0];  ldp x21, x22, [sp, #16]; ldp x23, x24, [sp, #32]
	ldp x25, x26, [sp, #48]; ldp x27, x28, [sp, #64]; ldp x29, x30, [sp, #80]
	ldp d8, d9, [sp, #96];   ldp d10, d11, [sp, #112]
	ldp d12, d13, [sp, #128]; ldp d14, d15, [sp, #144]
	add sp, sp, #160
	ret
)");

#else
#error "fibers exist for x86-64 and AArch64"
#endif

fake::Fiber fake::new_fiber(char *stack_top, void (*entry)()) {
	void **frame = reinterpret_cast<void **>(stack_top) - FRAME_WORDS;
	for (int i = 0; i < FRAME_WORDS; i++) frame[i] = nullptr;
	frame[RESUME_WORD] = reinterpret_cast<void *>(entry);
	return frame;
}
