MEMORY
{
  FLASH : ORIGIN = 0x00000000, LENGTH = 256K
  /* Written once for each device, apart from the program. */
  SLOTS : ORIGIN = 0x00040000, LENGTH = 24K
  /* At the bottom of memory, a stack that overflows causes a fault, and overwrites nothing. */
  STACK : ORIGIN = 0x20000000, LENGTH = 20K
  HEAP  : ORIGIN = 0x20005000, LENGTH = 63K
  RAM   : ORIGIN = 0x20014C00, LENGTH = 1K
}

_stack_end = ORIGIN(STACK);
_stack_start = ORIGIN(STACK) + LENGTH(STACK);
_arena_start = ORIGIN(HEAP);
_arena_end = ORIGIN(HEAP) + LENGTH(HEAP);
_slots = ORIGIN(SLOTS);
