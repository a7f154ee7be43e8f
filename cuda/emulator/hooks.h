// Kernels are compiled with -fsanitize=thread and a few checks of -fsanitize=undefined, which make the compiler call a
// function before each load and store. No sanitizer runtime is linked: the calls go to access.c. They are renamed for
// this translation unit alone, so that a program can still link a real one, as `go test -race` does.
#pragma once

#define EMU_TEXT(x) EMU_TEXT_OF(x)
#define EMU_TEXT_OF(x) #x
#define EMU_ROUTE(from, to) asm(".set " EMU_TEXT(__USER_LABEL_PREFIX__) #from ", " EMU_TEXT(__USER_LABEL_PREFIX__) #to);
#define EMU_ROUTE_SIZE(bytes)                                                                                          \
    EMU_ROUTE(__tsan_read##bytes, emu_read##bytes)                                                                     \
    EMU_ROUTE(__tsan_write##bytes, emu_write##bytes)                                                                   \
    EMU_ROUTE(__tsan_unaligned_read##bytes, emu_read##bytes)                                                           \
    EMU_ROUTE(__tsan_unaligned_write##bytes, emu_write##bytes)

EMU_ROUTE_SIZE(1)
EMU_ROUTE_SIZE(2)
EMU_ROUTE_SIZE(4)
EMU_ROUTE_SIZE(8)
EMU_ROUTE_SIZE(16)
EMU_ROUTE(__tsan_read_range, emu_read_range)
EMU_ROUTE(__tsan_write_range, emu_write_range)
EMU_ROUTE(__tsan_init, emu_ignore)
EMU_ROUTE(__tsan_memcpy, emu_memmove)
EMU_ROUTE(__tsan_memmove, emu_memmove)
EMU_ROUTE(__tsan_memset, emu_memset)
EMU_ROUTE(memcpy, emu_memmove)
EMU_ROUTE(memmove, emu_memmove)
EMU_ROUTE(memset, emu_memset)
EMU_ROUTE(__ubsan_handle_type_mismatch_v1, emu_misaligned)
EMU_ROUTE(__ubsan_handle_out_of_bounds, emu_bad_index)
EMU_ROUTE(__ubsan_handle_divrem_overflow, emu_bad_division)
EMU_ROUTE(__ubsan_handle_shift_out_of_bounds, emu_bad_shift)
