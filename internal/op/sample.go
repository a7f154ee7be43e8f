package op

// The columns of Sample.Settings.
const (
	SampleTemperature = iota // 0 is greedy
	SampleTopK               // 0 is off
	SampleTopP               // in [0, 1]; 0 or 1 is off
	SampleMinP               // 0 is off
	SampleUniform            // in [0, 1)
	SampleColumns
)

// Sample picks one id for each row of Logits; with Settings absent, every row is greedy.
type Sample struct{ IDs, Logits, Settings Tensor }

// The columns of Adjust.Edits.
const (
	EditColumn = iota // may name no column, and is then ignored
	EditBias
	EditRepeat
	EditPenalty
	EditColumns
)

// Adjust is Out = Logits, with some edited and some masked. Out may be Logits.
type Adjust struct {
	Out, Logits     Tensor
	Edits, EditEnds Tensor // optional; an end may lie before the one above it, and its row then has no edits
	Masks, MaskRows Tensor // optional
}

// EditsOf returns the edits of a row, one after another. It is for the host.
func (a *Adjust) EditsOf(row int) []float32 {
	if !a.Edits.Present() {
		return nil
	}
	var first int32
	if row > 0 {
		first = a.EditEnds.I32[row-1]
	}
	end := max(first, a.EditEnds.I32[row])
	return a.Edits.F32[int(first)*EditColumns : int(end)*EditColumns]
}

// MaskOf returns the mask of a row, or nil. It is for the host.
func (a *Adjust) MaskOf(row int) []int32 {
	if !a.Masks.Present() || a.MaskRows.I32[row] < 0 {
		return nil
	}
	return a.Masks.I32[int(a.MaskRows.I32[row])*a.Masks.Cols:][:a.Masks.Cols]
}

// Logprobs gives the log-probability of column IDs[r] of each row, and then those of the columns that it lists in Top.
type Logprobs struct {
	Out, Logits, IDs Tensor
	Top              Tensor // optional
}
