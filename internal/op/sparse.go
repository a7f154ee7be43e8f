package op

// StoreKeys is Keys[Positions[r]] = X[r], rounded to BF16, for each r in order.
// On the host, here and below, positions are known to be in range.
type StoreKeys struct{ Keys, X, Positions Tensor }

// IndexScores is Scores[r][s] = Σ_j Weights[r][j] × ReLU(Q[r][j]·Keys[s]), with Q rounded to
// BF16, for s up to Positions[r], and -Inf after it.
type IndexScores struct{ Scores, Q, Weights, Keys, Positions Tensor }

// TopK lists the best columns of each row of Scores up to its position, in ascending order and
// padded with -1.
type TopK struct{ Selected, Scores, Positions Tensor }

// SparseAttention lets each head of a row of Q attend to the Keys that the row of Selected names.
// -1 names none, and the first ValueDim values of a key are its value.
type SparseAttention struct {
	Out, Q, Keys, Selected Tensor
	Heads, ValueDim        int
	Scale                  float32 // never 0
}

// SparseKernels holds the ops of sparse attention.
type SparseKernels interface {
	StoreKeys(*StoreKeys) error
	IndexScores(*IndexScores) error
	TopK(*TopK) error
	SparseAttention(*SparseAttention) error
}
