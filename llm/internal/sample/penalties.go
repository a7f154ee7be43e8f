package sample

// EditValues is the number of values in one row of weft.AdjustOptions.Edits.
const EditValues = 4

// Penalties changes the logits of one sequence according to its history. The zero value changes nothing.
type Penalties struct {
	Repeat              float32 // 0 or 1 is off
	Presence, Frequency float32
	Bias                map[int32]float32

	edits  []edit
	places map[int32]int32 // of each token in edits
	seen   int             // how many tokens of the sequence those cover
}

// edit is what happens to one token's logit.
type edit struct {
	id           int32
	count        int32 // in the answer
	bias, repeat float32
}

func (p *Penalties) repeats() bool { return p.Repeat != 0 && p.Repeat != 1 }

func (p *Penalties) counts() bool { return p.Presence != 0 || p.Frequency != 0 }

// Active reports whether there can be any edits.
func (p *Penalties) Active() bool { return p.repeats() || p.counts() || len(p.Bias) > 0 }

// AppendEdits appends the rows of weft.AdjustOptions.Edits for the logits that follow a sequence, whose first tokens are
// the prompt. There is one for each distinct token, which is little to send beside the keys that the step reads for it.
func (p *Penalties) AppendEdits(values []float32, tokens []int32, prompt int) []float32 {
	if !p.Active() {
		return values
	}
	if p.places == nil {
		p.places = map[int32]int32{}
		for id, bias := range p.Bias {
			p.editOf(id).bias = bias
		}
	}
	for ; p.seen < len(tokens); p.seen++ {
		if p.repeats() {
			p.editOf(tokens[p.seen]).repeat = p.Repeat
		}
		if p.counts() && p.seen >= prompt {
			p.editOf(tokens[p.seen]).count++
		}
	}
	for _, e := range p.edits {
		var penalty float32
		if e.count > 0 {
			penalty = p.Presence + p.Frequency*float32(e.count)
		}
		values = append(values, float32(e.id), e.bias, e.repeat, penalty)
	}
	return values
}

// editOf returns a token's edit, which at first changes nothing.
func (p *Penalties) editOf(id int32) *edit {
	place, ok := p.places[id]
	if !ok {
		place = int32(len(p.edits))
		p.places[id] = place
		p.edits = append(p.edits, edit{id: id, repeat: 1})
	}
	return &p.edits[place]
}
