/* Gathers the code whose system calls go straight to the kernel: the runtime's, and a sanitizer's.
   Any other call is trapped, even one that the program makes in its own assembly. */
SECTIONS {
  .muzz_text : {
    __muzz_text_start = .;
    */runtime.o(.text .text.*)
    *libclang_rt.*:*(.text .text.*)
    __muzz_text_end = .;
  }
} INSERT BEFORE .text;
