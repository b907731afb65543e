// A library with one busy function, named by -DFUNCTION.

#include "scenario.h"

#define DEFINE(name) BURNER(name)
DEFINE(FUNCTION)
