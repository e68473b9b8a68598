// Preloaded into a peer that has no setting for it, it hides AVX-512 and VNNI from CPUID. It asks Linux to make that
// instruction fault in this process, and answers in its place.

#include <asm/prctl.h>
#include <cpuid.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

namespace {

bool allow_cpuid(bool allowed) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed ? 1 : 0) == 0; }

void answer(int signal, siginfo_t*, void* context) {
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  const auto* code = reinterpret_cast<const unsigned char*>(registers[REG_RIP]);  // NOLINT(performance-no-int-to-ptr)
  if (code[0] != 0x0f || code[1] != 0xa2) {  // a real fault, which now happens again and ends the process
    static_cast<void>(std::signal(signal, SIG_DFL));
    return;
  }
  const auto leaf = static_cast<unsigned>(registers[REG_RAX]);
  const auto subleaf = static_cast<unsigned>(registers[REG_RCX]);
  unsigned a = 0, b = 0, c = 0, d = 0;
  allow_cpuid(true);
  __cpuid_count(leaf, subleaf, a, b, c, d);
  allow_cpuid(false);
  if (leaf == 7 && subleaf == 0) b &= ~(bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL);
  if (leaf == 7 && subleaf == 1) a &= ~(1U << 4);  // AVX-VNNI
  registers[REG_RAX] = a;
  registers[REG_RBX] = b;
  registers[REG_RCX] = c;
  registers[REG_RDX] = d;
  registers[REG_RIP] += 2;
}

[[gnu::constructor]] void start() {
  struct sigaction action{};
  action.sa_sigaction = answer;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &action, nullptr);
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx512f") || allow_cpuid(false)) return;
  std::perror("cannot hide AVX-512, since CPUID cannot be made to fault here");
  std::_Exit(1);
}

}  // namespace
