package family

import (
	"math/bits"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/checkpoint"
	"github.com/weft/weft/llm/internal/config"
	"github.com/weft/weft/llm/internal/nn"
)

// mpnet is RoBERTa without token types, whose layers all add the same bias to an attention score for the distance from its
// query to its key. llama.cpp does not convert it.
type mpnet struct{ bert }

// transformers fixes these, whatever config.json says.
const (
	mpnetFirstPosition = 2
	mpnetBuckets       = 32  // of distances: half for keys before the query, and half for those after it
	mpnetReach         = 128 // all longer distances are in the same bucket as this one
)

func (*mpnet) readJSON(f *config.JSON) config.Decoder {
	keys := bertKeys()
	keys.Vocab = 30527
	f.Decode(&keys)
	return f.Encoder(&keys, mpnetFirstPosition)
}

func (*mpnet) build(b *nn.Builder) nn.Network {
	names := findBERTNames(b, "mpnet.")
	spec := names.encoder()
	spec.FirstPosition = mpnetFirstPosition
	spec.ClassifierHidden, spec.ClassifierOutput = classifierHidden, classifierOutput
	spec.PositionBias = mpnetBias(b, names.named("", "encoder.relative_attention_bias"))
	return b.Encoder(spec, func(i int) nn.EncoderLayerSpec {
		layer := names.layer(i)
		layer.Q = names.inLayer(i, "", "attention.attn.q")
		layer.K = names.inLayer(i, "", "attention.attn.k")
		layer.V = names.inLayer(i, "", "attention.attn.v")
		layer.Out = names.inLayer(i, "", "attention.attn.o")
		layer.AfterAttention = names.inLayer(i, "", "attention.LayerNorm")
		return layer
	})
}

// mpnetBias spreads the bias of each bucket over its distances.
func mpnetBias(b *nn.Builder, name checkpoint.Name) *weft.Tensor {
	heads := b.Config.Heads
	byBucket := b.Floats(name, "weight", mpnetBuckets, heads)
	if byBucket == nil { // a survey reads no values
		return nil
	}
	var byDistance []float32
	for head := range heads {
		for distance := -mpnetReach; distance <= mpnetReach; distance++ {
			byDistance = append(byDistance, byBucket[mpnetBucket(distance)*heads+head])
		}
	}
	return b.Table(byDistance, heads)
}

// mpnetBucket returns the bucket of a key that lies so far after its query. On each side, distances below 8 have a bucket
// each, and from there on each doubling has two.
func mpnetBucket(distance int) int {
	const perSide, exact = mpnetBuckets / 2, mpnetBuckets / 4
	bucket := max(distance, -distance)
	if bucket >= exact {
		halfDoublings := bits.Len(uint(distance*distance/(exact*exact))) - 1
		bucket = min(exact+halfDoublings, perSide-1)
	}
	if distance > 0 {
		bucket += perSide
	}
	return bucket
}
