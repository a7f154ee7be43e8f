package tokenizer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/weft/weft/internal/jsonfile"
)

// The types of SentencePiece's pieces, which GGUF uses for all vocabularies.
const (
	pieceNormal = iota + 1
	pieceUnknown
	pieceControl
	pieceUserDefined
	pieceUnused
	pieceByte
)

// putPiece appends a token of the given type. normalized says that a
// user-defined one is spelt as the normalizers leave it.
func (t *Tokenizer) putPiece(token string, pieceType int, normalized bool) error {
	id := len(t.tokens)
	switch pieceType {
	case pieceNormal, 0: // GGUF's "undefined"
		return t.put(id, token, kindNormal)
	case pieceByte:
		t.byteFallback = !t.byteLevel
		return t.put(id, token, kindNormal) // indexBytes finds it by its name
	case pieceUnused:
		return t.put(id, token, kindUnused)
	case pieceUserDefined:
		return t.add(addedToken{ID: int32(id), Content: token, Normalized: normalized, piece: true})
	case pieceUnknown:
		t.unknown = int32(id)
		fallthrough
	case pieceControl:
		return t.add(addedToken{ID: int32(id), Content: token, Special: true})
	}
	return fmt.Errorf("token %d has the unknown type %d", id, pieceType)
}

// useSentencePiece writes spaces as ▁ and, with prefix, puts one before the
// text and after every special token.
func (t *Tokenizer) useSentencePiece(prefix bool) {
	if t.prefixSpace = prefix; prefix {
		t.normalizers = append(t.normalizers, prepender(space))
	}
	t.normalizers = append(t.normalizers, replacer(" ", space))
	t.bpe.fuseUnknown = true
}

// Field numbers in sentencepiece_model.proto.
const (
	modelPiece, modelTrainer, modelNormalizer = 1, 2, 3
	pieceText, pieceScore, pieceTypeField     = 1, 2, 3

	trainerModelType, trainerSpaceAsSuffix, trainerBOS, trainerEOS     = 3, 24, 41, 42
	normalizerName, normalizerMap, normalizerPrefix, normalizerSqueeze = 1, 2, 3, 4
)

// spec is what tokenizer.model says apart from its pieces.
type spec struct {
	pieces                    int
	modelType, bos, eos       int32
	normalizer                string
	spaceAsSuffix, hasCharMap bool
	prefix, squeeze, complete bool
}

func parseSpec(data []byte) (spec, error) {
	s := spec{modelType: 1, bos: 1, eos: 2, prefix: true, squeeze: true}
	err := eachField(data, func(outer field) error {
		if outer.number == modelPiece {
			s.pieces++
		}
		if outer.number != modelTrainer && outer.number != modelNormalizer {
			return nil
		}
		s.complete = outer.number == modelNormalizer || s.complete
		return eachField(outer.bytes, func(f field) error {
			s.set(outer.number, f)
			return nil
		})
	})
	return s, err
}

func (s *spec) set(message uint64, f field) {
	switch [2]uint64{message, f.number} {
	case [2]uint64{modelTrainer, trainerModelType}:
		s.modelType = int32(f.value)
	case [2]uint64{modelTrainer, trainerSpaceAsSuffix}:
		s.spaceAsSuffix = f.value != 0
	case [2]uint64{modelTrainer, trainerBOS}:
		s.bos = int32(f.value)
	case [2]uint64{modelTrainer, trainerEOS}:
		s.eos = int32(f.value)
	case [2]uint64{modelNormalizer, normalizerName}:
		s.normalizer = string(f.bytes[:min(len(f.bytes), 64)])
	case [2]uint64{modelNormalizer, normalizerMap}:
		s.hasCharMap = len(f.bytes) > 0
	case [2]uint64{modelNormalizer, normalizerPrefix}:
		s.prefix = f.value != 0
	case [2]uint64{modelNormalizer, normalizerSqueeze}:
		s.squeeze = f.value != 0
	}
}

func (s *spec) check() error {
	switch {
	case !s.complete:
		return errors.New("the model has no settings after its pieces, so it is probably cut off; download or copy it again")
	case s.modelType != 2:
		name := map[int32]string{1: "Unigram", 3: "Word", 4: "Char"}[s.modelType]
		return unsupported("without tokenizer.json, SentencePiece model", name, "BPE")
	case s.hasCharMap:
		return unsupported("SentencePiece normalizer", s.normalizer, "identity")
	case s.spaceAsSuffix:
		return errors.New("treat_whitespace_as_suffix is not supported")
	}
	return nil
}

func (t *Tokenizer) loadSentencePiece(data []byte, c *config) error {
	if err := jsonfile.Impostor(data); err != nil {
		return err
	}
	if string(data[:min(len(data), 6)]) == "IQ== 0" {
		return errors.New("this is a tiktoken file, not a SentencePiece model; put the model's tokenizer.json beside it")
	}
	s, err := parseSpec(data)
	if err == nil {
		err = s.check()
	}
	if err != nil {
		return err
	}
	if err := t.readPieces(data, s.pieces); err != nil {
		return err
	}
	if t.has(s.bos) {
		t.bos = s.bos
	}
	if t.has(s.eos) {
		t.eos = s.eos
	}
	t.name("unk_token", t.unknown)
	if s.squeeze {
		t.normalizers = append(t.normalizers, normalizer{rewrite: squeezeSpaces})
	}
	prefix, legacy := orElse(c.AddPrefixSpace, s.prefix), orElse(c.Legacy, true)
	if t.useSentencePiece(prefix && legacy); prefix && !legacy {
		t.splitters, t.prefixSpace = []splitter{metaspace("first")}, true
	}
	c.AddBOS = new(orElse(c.AddBOS, true))
	return nil
}

func (t *Tokenizer) readPieces(data []byte, count int) (err error) {
	if t.vocab, err = newVocab(count); err != nil {
		return err
	}
	t.bpe.ranks = make([]int32, 0, count)
	return eachField(data, func(outer field) error {
		if outer.number != modelPiece {
			return nil
		}
		fields := [4]field{pieceTypeField: {value: pieceNormal}}
		err := eachField(outer.bytes, func(f field) error {
			if f.number < uint64(len(fields)) {
				fields[f.number] = f
			}
			return nil
		})
		if err != nil {
			return err
		}
		if n := len(fields[pieceText].bytes); n > maxTokenBytes {
			return overLimit("bytes in a token", n, maxTokenBytes)
		}
		t.bpe.ranks = append(t.bpe.ranks, scoreRank(math.Float32frombits(uint32(fields[pieceScore].value))))
		return t.putPiece(string(fields[pieceText].bytes), int(fields[pieceTypeField].value), true)
	})
}

// A field is one field of a Protocol Buffers message.
type field struct {
	number, value uint64
	bytes         []byte
}

var errProtobuf = errors.New("the file is cut off or is not a SentencePiece model; download or copy it again")

func eachField(data []byte, visit func(field) error) error {
	const varint, fixed64, delimited, fixed32 = 0, 1, 2, 5
	for len(data) > 0 {
		tag, n := binary.Uvarint(data)
		if n <= 0 {
			return errProtobuf
		}
		f, rest, size := field{number: tag >> 3}, data[n:], 0
		switch wire := tag & 7; {
		case wire == varint:
			f.value, size = binary.Uvarint(rest)
		case wire == fixed32 && len(rest) >= 4:
			f.value, size = uint64(binary.LittleEndian.Uint32(rest)), 4
		case wire == fixed64 && len(rest) >= 8:
			size = 8
		case wire == delimited:
			if length, n := binary.Uvarint(rest); n > 0 && length <= uint64(len(rest)-n) {
				size = n + int(length)
				f.bytes = rest[n:size]
			}
		}
		if size <= 0 {
			return errProtobuf
		}
		if err := visit(f); err != nil {
			return err
		}
		data = rest[size:]
	}
	return nil
}
