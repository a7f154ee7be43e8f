/* The cgo project that the guide checks with tools/abicheck. */
int foo_twice(int x);
