package checkpoint

import (
	"slices"

	"github.com/weft/weft"
)

const (
	leastGroup = 32 // that a device takes
	// paddedMultiple rounds up the width of a padded weight. A device keeps working space for each width, so they must be few.
	paddedMultiple = 256
)

// int4Columns is how a weight holds a rank's columns of a 4-bit source.
//
// With act-order they are sorted by their groups. A rank may then have any number of a group's columns, so it fills each
// group up to a multiple of leastGroup with columns of zeros.
type int4Columns struct {
	group   int   // on the device
	columns []int // for each column of the weight, the source's; padding repeats the one before it
	// inputs gives, for each column of the weight, the column of x that it multiplies. It is nil if that is the same one.
	inputs []int32
}

func (c int4Columns) isPadding(i int) bool { return i > 0 && c.columns[i] == c.columns[i-1] }

// groupOfPart returns the size of a device's groups for some columns of a matrix of that width, which has no act-order.
// They are smaller than the matrix's own if the columns cut those.
func groupOfPart(group, width int, cols []Run) int {
	if group == width {
		return lengthOf(cols)
	}
	return commonUnit(group, cols)
}

// readOrder opens a source that has act-order, even in a survey. It returns nil for any other.
func (l *Loader) readOrder(s source) *int4 {
	if l.err != nil || s.dtype != weft.AWQ {
		return nil
	}
	r, err := s.open(s.tensors)
	if l.Fail(err); err != nil || r.int4.order == nil {
		return nil
	}
	return r.int4
}

// arrange lays out some of the columns of a source, which as a whole has groups of that size on a device.
func (s *int4) arrange(cols Part, group int) int4Columns {
	own := cols.indices()
	if s.order == nil {
		return int4Columns{group: groupOfPart(group, cols.size, cols.runs()), columns: own}
	}
	inputOf := slices.Repeat([]int32{-1}, cols.size)
	for input, col := range own {
		inputOf[col] = int32(input)
	}
	byGroup := make([][]int, slices.Max(s.groups)+1)
	for _, col := range s.order {
		if inputOf[col] >= 0 {
			byGroup[s.groups[col]] = append(byGroup[s.groups[col]], int(col))
		}
	}
	c := int4Columns{group: group}
	for _, members := range byGroup {
		padded := padTo(members, leastGroup)
		c.group, c.columns = gcd(c.group, len(padded)), append(c.columns, padded...)
	}
	if len(c.columns) > len(own) {
		c.group, c.columns = leastGroup, padTo(c.columns, paddedMultiple)
	}
	if !slices.Equal(c.columns, own) {
		for _, col := range c.columns {
			c.inputs = append(c.inputs, inputOf[col])
		}
	}
	return c
}

// padTo repeats the last of the columns until their number is a multiple of that.
func padTo(columns []int, multiple int) []int {
	for len(columns)%multiple != 0 {
		columns = append(columns, columns[len(columns)-1])
	}
	return columns
}
