// Marks a static array that starts as zeros, and that most processes never touch. preload/layout.ld
// puts these behind the small variables, which then share a few pages: each page that a process
// touches costs it a fault.
#pragma once

#define HPCPROF_LARGE_TABLE [[gnu::section(".bss.large")]]
