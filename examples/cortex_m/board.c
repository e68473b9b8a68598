/* Starts a Cortex-M4F, and talks to the debugger or the emulator by semihosting. */

#include <stdint.h>
#include <string.h>

extern char stack_begin[], stack_end[], data_begin[], data_end[], data_source[], bss_begin[], bss_end[];

int main(void);

static void ask_host(int request, const void* argument) {
  register int r0 __asm__("r0") = request;
  register const void* r1 __asm__("r1") = argument;
  __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

void print(const char* text) { ask_host(0x04, text); }

static void stop(int failed) { ask_host(0x18, (const void*)(failed ? 0x20023 : 0x20026)); }

static void fault(void) { stop(1); }

enum { unused = 0x5a };

/* The most bytes of the stack that have been used. */
int stack_depth(void) {
  const char* lowest = stack_begin;
  while (*lowest == unused) ++lowest;
  return stack_end - lowest;
}

void reset(void) {
  *(volatile uint32_t*)0xe000ed88 |= 0xf << 20; /* switches the FPU on */
  __asm__ volatile("dsb\n isb");
  memcpy(data_begin, data_source, data_end - data_begin);
  memset(bss_begin, 0, bss_end - bss_begin);
  memset(stack_begin, unused, stack_end - stack_begin - 128);
  stop(main());
}

__attribute__((section(".vectors"), used)) static const struct {
  char* stack;
  void (*handlers[3])(void);
} vectors = {stack_end, {reset, fault, fault}};
