#include "../foo.h"

int foo_twice(int x) { return 2 * x; }
