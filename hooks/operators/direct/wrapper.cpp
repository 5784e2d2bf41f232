#include "hooks/operators/direct/wrapper.hpp"

#include <unwind.h>

#include <cstddef>

#include "hooks/loader/loaded_object.hpp"

namespace opscope::hooks {

inline constexpr size_t kMaxWrapped = 6144;  // Twice as many as LibTorch has. The assembly has this number too.
inline constexpr size_t kMaxCommon = 128;
// Kept apart from the WrappedOperators, because the hot path does not need them.
static constinit std::array<const DirectOperator*, kMaxWrapped> facts_of_wrapped{};

extern "C" {
alignas(4096) [[gnu::used]] constinit std::array<WrappedOperator, kMaxWrapped> opscope_wrapped_operators{};
[[gnu::used]] constinit thread_local DirectThread opscope_direct_thread{{}, nullptr, SIZE_MAX, SIZE_MAX, 0};
}

const DirectOperator& WrappedOperator::facts() const noexcept {
  return *facts_of_wrapped[static_cast<size_t>(this - opscope_wrapped_operators.data())];
}

#if defined(__x86_64__)

// Each operator has a stub of 16 bytes, which puts the address of its WrappedOperator in r11. No argument is passed in
// r11 or rax, and a TLS descriptor call changes only rax.
//
// Before glibc 2.40, a thread's first descriptor call could also change the floating-point registers. So an operator
// that has such arguments takes the longer path, which restores them.
asm(R"(
  .pushsection .text.opscope_wrapper, "ax", @progbits
  .macro opscope_leave_note
    leaq opscope_direct_thread@tlsdesc(%rip), %rax
    call *opscope_direct_thread@tlscall(%rax)
    movq %r11, %fs:0(%rax)
    movq %rsp, %fs:8(%rax)
  .endm

  .balign 4096
  .type opscope_operator_wrapper, @function
opscope_operator_wrapper:
  .cfi_startproc
  .cfi_personality 0x1b, opscope_wrapper_personality
  pushq %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp, -16
  movq %rsp, %rbp
  .cfi_def_cfa_register %rbp
  subq $192, %rsp
  movq %rdi, 80(%rsp)
  movq %rsi, 88(%rsp)
  movq %rdx, 96(%rsp)
  movq %rcx, 104(%rsp)
  movq %r8, 112(%rsp)
  movq %r9, 120(%rsp)
  leaq opscope_drop_note(%rip), %rax
  movq %rax, 48(%rsp)
  cmpw $0, 8(%r11)
  jne .Lopscope_more_arguments
  opscope_leave_note
.Lopscope_call:
  call *(%r11)
  .globl opscope_wrapper_return
  .hidden opscope_wrapper_return
opscope_wrapper_return:
  leaq -192(%rbp), %rdi
  movaps %xmm0, 0(%rdi)
  movaps %xmm1, 16(%rdi)
  movq %rdx, 32(%rdi)
  movq %rax, 40(%rdi)
  movl $1, %esi
  call *48(%rdi)
  movaps -192(%rbp), %xmm0
  movaps -176(%rbp), %xmm1
  movq -160(%rbp), %rdx
  movq -152(%rbp), %rax
  .cfi_remember_state
  leave
  .cfi_def_cfa %rsp, 8
  .cfi_restore %rbp
  ret
  .cfi_restore_state

.Lopscope_more_arguments:
  cmpb $0, 9(%r11)
  jne .Lopscope_reals
  opscope_leave_note
.Lopscope_copy_stack:
  movzbl 8(%r11), %eax
  testl %eax, %eax
  jz .Lopscope_call
.Lopscope_copy_word:
  pushq 8(%rbp,%rax,8)
  subl $1, %eax
  jnz .Lopscope_copy_word
  jmp .Lopscope_call

.Lopscope_reals:
  .irp number, 0, 1, 2, 3, 4, 5, 6, 7
    movq %xmm\number, 128+8*\number(%rsp)
  .endr
  opscope_leave_note
  .irp number, 0, 1, 2, 3, 4, 5, 6, 7
    movq 128+8*\number(%rsp), %xmm\number
  .endr
  jmp .Lopscope_copy_stack
  .cfi_endproc
  .size opscope_operator_wrapper, . - opscope_operator_wrapper

  .balign 16
  .globl opscope_operator_stubs
  .hidden opscope_operator_stubs
  .type opscope_operator_stubs, @function
opscope_operator_stubs:
  .cfi_startproc
  .set .Lopscope_offset, 0
  .rept 6144
    endbr64
    leaq opscope_wrapped_operators+.Lopscope_offset(%rip), %r11
    jmp opscope_operator_wrapper
    .balign 16
    .set .Lopscope_offset, .Lopscope_offset + 16
  .endr
  .cfi_endproc
  .size opscope_operator_stubs, . - opscope_operator_stubs
  .popsection
)");

// The numbers in the assembly.
inline constexpr size_t kStubSize = 16;
inline constexpr size_t kFrameSize = 192;
static_assert(sizeof(WrappedOperator) == kStubSize && offsetof(WrappedOperator, stack_words) == 8 &&
              offsetof(WrappedOperator, has_reals) == 9);
static_assert(offsetof(WrappedCall, returned) == 40 && offsetof(WrappedCall, end) == 48 &&
              offsetof(WrappedCall, words) == 80 && sizeof(WrappedCall) == kFrameSize + 16 && kRealWords == 6);
static_assert(offsetof(DirectThread, pending) == 0 && offsetof(PendingCall, call) == 8);

extern "C" {
[[gnu::visibility("hidden")]] extern char opscope_operator_stubs[];
[[gnu::visibility("hidden")]] extern char opscope_wrapper_return[];

// WrappedCall::end, if nothing took the note or set another function.
[[gnu::used]] void opscope_drop_note(WrappedCall& /*call*/, bool /*has_returned*/) noexcept {
  opscope_direct_thread.pending.op = nullptr;
}

// The unwinder calls this when an exception, or a thread's exit, passes through the wrapper's frame. By then it has run
// the destructors of the frames inside.
[[gnu::used]] _Unwind_Reason_Code opscope_wrapper_personality(int /*version*/, _Unwind_Action actions,
                                                              _Unwind_Exception_Class /*kind*/,
                                                              _Unwind_Exception* /*exception*/,
                                                              _Unwind_Context* frame) {
  constexpr int kFramePointer = 6;  // DWARF's number for rbp.
  if ((actions & _UA_CLEANUP_PHASE) != 0 &&
      _Unwind_GetIP(frame) == reinterpret_cast<uintptr_t>(opscope_wrapper_return)) {
    WrappedCall& call = *at_address<WrappedCall>(_Unwind_GetGR(frame, kFramePointer) - kFrameSize);
    call.end(call, false);
  }
  return _URC_CONTINUE_UNWIND;
}
}

void* wrap(const void* function, size_t code_size, const DirectOperator& facts, bool is_common) noexcept {
  static size_t next_common = 0;
  static size_t next_other = kMaxCommon;
  if (next_other == kMaxWrapped || code_size > UINT16_MAX) return nullptr;
  const size_t index = is_common && next_common < kMaxCommon ? next_common++ : next_other++;
  WrappedOperator& op = opscope_wrapped_operators[index];
  op.function = reinterpret_cast<uintptr_t>(function);
  op.stack_words = static_cast<uint8_t>(facts.stack_words + facts.stack_words % 2);
  op.has_reals = facts.has_reals;
  op.code_size = static_cast<uint16_t>(code_size);
  facts_of_wrapped[index] = &facts;
  return opscope_operator_stubs + kStubSize * index;
}

#else

void* wrap(const void* /*function*/, size_t /*code_size*/, const DirectOperator& /*facts*/,
           bool /*is_common*/) noexcept {
  return nullptr;
}

#endif

}  // namespace opscope::hooks
