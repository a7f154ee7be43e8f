package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/weft/weft/llm/internal/config"
)

// Share is the part of a model that one rank of a group holds. The zero value is the whole model.
type Share struct{ Rank, Ranks int }

// IsWhole reports whether there are no other ranks.
func (s Share) IsWhole() bool { return s.Ranks <= 1 }

// Leads reports whether this is the leader's share, which holds all that is not divided or repeated.
func (s Share) Leads() bool { return s.Rank == 0 }

// Share returns the share that is being surveyed or loaded.
func (l *Loader) Share() Share { return l.usage.share }

// OnLeader runs load for what the leader alone holds. The other ranks check its tensors, and get nil as in a survey.
func (l *Loader) OnLeader(load func()) {
	before := l.elsewhere
	l.elsewhere = !l.Share().Leads()
	load()
	l.elsewhere = before
}

// indivisible is the error of a model that some other number of ranks may be able to share. It says what is in the way.
type indivisible string

func (cause indivisible) Error() string { return string(cause) }

// mostRanksTried bounds the counts that a refusal suggests, each of which costs a survey.
const mostRanksTried = 16

// SurveyShare is Survey for one rank of a group. Load, given its result, loads that share. A model that does not divide is
// refused alike on every rank. build is then run again, to find the counts of ranks that would do.
func (c *Checkpoint) SurveyShare(ctx context.Context, share Share, build func(*Loader)) (*Usage, error) {
	if share.Rank < 0 || share.Rank >= max(share.Ranks, 1) || share.Ranks > config.MaxHeads {
		return nil, fmt.Errorf("there is no rank %d of %d", share.Rank, share.Ranks)
	}
	usage, err := c.survey(ctx, share, build)
	var cause indivisible
	if !errors.As(err, &cause) {
		return usage, err
	}
	var counts []string
	for ranks := 1; ranks <= mostRanksTried; ranks++ {
		_, err := c.survey(ctx, Share{Ranks: ranks}, build)
		if err == nil {
			counts = append(counts, strconv.Itoa(ranks))
		} else if ranks == 1 || ctx.Err() != nil { // no count would help
			return usage, cmp.Or(ctx.Err(), err)
		}
	}
	return usage, fmt.Errorf("dividing this model among %d ranks is %w: %s (counts of ranks up to %d that work: %s)",
		share.Ranks, config.ErrUnsupported, cause, mostRanksTried, strings.Join(counts, ", "))
}
