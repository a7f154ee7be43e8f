/* The context switch. It happens 32 times for each shuffle and mma, so it saves only what a callee must. */
#include "machine.h"

#include <string.h>

#ifdef EMU_UCONTEXT

void emu_fiber_start(emu_fiber *fiber, void *stack, size_t bytes, void (*entry)(void)) {
    getcontext(fiber);
    fiber->uc_stack.ss_sp = stack;
    fiber->uc_stack.ss_size = bytes;
    fiber->uc_link = NULL;
    makecontext(fiber, entry, 0);
}

void emu_fiber_switch(emu_fiber *from, emu_fiber *to) { swapcontext(from, to); }

#else

#ifdef __APPLE__
#define SWITCH_LABEL ".text\n.p2align 4\n.private_extern _emu_fiber_switch\n_emu_fiber_switch:\n"
#else
#define SWITCH_LABEL ".text\n.p2align 4\n.globl emu_fiber_switch\n.hidden emu_fiber_switch\nemu_fiber_switch:\n"
#endif

#ifdef __x86_64__
/* Six registers, the address to return to, and a null return address for the entry function. */
enum { FRAME_WORDS = 8, RETURN_WORD = 6 };
__asm__(SWITCH_LABEL "push %rbp\n push %rbx\n push %r12\n push %r13\n push %r14\n push %r15\n"
                     "mov %rsp, (%rdi)\n mov (%rsi), %rsp\n"
                     "pop %r15\n pop %r14\n pop %r13\n pop %r12\n pop %rbx\n pop %rbp\n ret\n");
#else
enum { FRAME_WORDS = 20, RETURN_WORD = 11 };
#define EACH_PAIR(op)                                                                                                  \
    op " x19, x20, [sp]\n" op " x21, x22, [sp, 16]\n" op " x23, x24, [sp, 32]\n" op " x25, x26, [sp, 48]\n" op         \
       " x27, x28, [sp, 64]\n" op " x29, x30, [sp, 80]\n" op " d8, d9, [sp, 96]\n" op " d10, d11, [sp, 112]\n" op      \
       " d12, d13, [sp, 128]\n" op " d14, d15, [sp, 144]\n"
#define SWAP_STACKS "mov x2, sp\n str x2, [x0]\n ldr x2, [x1]\n mov sp, x2\n"
__asm__(SWITCH_LABEL "sub sp, sp, 160\n" EACH_PAIR("stp") SWAP_STACKS EACH_PAIR("ldp") "add sp, sp, 160\n ret\n");
#endif

void emu_fiber_start(emu_fiber *fiber, void *stack, size_t bytes, void (*entry)(void)) {
    uintptr_t *frame = (uintptr_t *)((uint8_t *)stack + bytes) - FRAME_WORDS;
    memset(frame, 0, FRAME_WORDS * sizeof *frame);
    frame[RETURN_WORD] = (uintptr_t)entry;
    *fiber = frame;
}

#endif
