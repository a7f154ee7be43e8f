package op

// SparseKernels holds the ops of sparse attention.
type SparseKernels interface{}
