package op

// MaxEncoderHeadDim is the most values in a head of an EncoderAttention.
const MaxEncoderHeadDim = 128

// CentredNorm is a layer normalisation of whole rows: (x − mean) / √(variance + Eps) × Weight + Bias.
type CentredNorm struct {
	Weight, Bias Tensor // Bias is optional
	Eps          float32
}

// Linear is x·Weightᵀ + Bias.
type Linear struct {
	Weight Resource
	Bias   Tensor // optional
}

// LayerNorm is Out = Norm(X). Out may be X.
type LayerNorm struct {
	Out, X Tensor
	Norm   CentredNorm
}

// EncoderAttention is X = n + Out(attention(Q(n), K(n), V(n))), where n = Norm(X). A row sees every row of its span.
// Scores are divided by the square root of a head's size. The spans' Start and Pages are not read.
type EncoderAttention struct {
	X            Tensor
	Work         Tensor // four times as wide as X, and the backend's to use in any way
	Batch        *Batch
	Norm         CentredNorm
	Q, K, V, Out Linear // Q, K and V have the outputs of all the Heads, which are no more than X has columns
	Heads        int
	// PositionBias is optional: Heads × (2·reach + 1). Column reach + d is added to the score of a key that lies d rows
	// after its query, with d clamped to ±reach.
	PositionBias Tensor
}

// EncoderFeedForward is X = n + Down(Activation(Up(n))), where n = Norm(X).
type EncoderFeedForward struct {
	X          Tensor
	Inner      Tensor // as wide as Up has outputs, and the backend's to use in any way
	Norm       CentredNorm
	Up, Down   Linear
	Activation Activation // GELU or GELUTanh
}

// Pool sets Out[i] to the mean, or the maximum, of rows First[i] to Last[i] of X, and to zeros if Last[i] < First[i].
// On the host the indices are known to be in range.
type Pool struct {
	Out, X, First, Last Tensor
	Max                 bool
}

// EncoderKernels holds the ops of encoders.
type EncoderKernels interface {
	LayerNorm(*LayerNorm) error
	EncoderAttention(*EncoderAttention) error
	EncoderFeedForward(*EncoderFeedForward) error
	Pool(*Pool) error
}
