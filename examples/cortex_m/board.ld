/* The start of the memory of Arm's MPS2 boards. The link fails if the data and the stack outgrow 32 KB. */
MEMORY {
  rom (rx) : ORIGIN = 0x00000000, LENGTH = 256K
  ram (rw) : ORIGIN = 0x20000000, LENGTH = 32K
}

ENTRY(reset)

SECTIONS {
  .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > rom
  .ARM.exidx : { *(.ARM.exidx*) } > rom
  /* Lowest, so that an overflow faults and overwrites nothing. */
  .stack (NOLOAD) : { stack_begin = .; . += 4K; stack_end = .; } > ram
  .data : ALIGN(8) { data_begin = .; *(.data*) data_end = .; } > ram AT > rom
  data_source = LOADADDR(.data);
  .bss (NOLOAD) : ALIGN(8) { bss_begin = .; *(.bss*) *(COMMON) bss_end = .; } > ram
}
