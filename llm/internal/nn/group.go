package nn

import "github.com/weft/weft"

// Connect gives a share's passes the group that holds the other shares. Without one they leave their collectives out,
// and their results mean nothing.
func (w *Workspace) Connect(g *weft.Group) { w.group = g }

// Connect is that of Workspace.
func (t *TextSpace) Connect(g *weft.Group) { t.space.Connect(g) }
