// Marks a static array of many pages that starts as zeros. The linker puts these behind the small
// variables, which then share a few pages: each page that a process touches costs it a fault.
#pragma once

#define HPCPROF_LARGE_TABLE [[gnu::section(".bss.large")]]
