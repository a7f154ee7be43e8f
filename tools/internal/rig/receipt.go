package rig

// Receipt is the file that acceptance writes.
type Receipt struct {
	Verdict            string  `json:"verdict"`
	Date               string  `json:"date"`
	SourceHash         string  `json:"source_hash"`
	Card               string  `json:"card"`
	Driver             string  `json:"driver"`
	NVCC               string  `json:"nvcc"`
	SanitizerInstalled bool    `json:"sanitizer_installed"`
	NCCLInstalled      bool    `json:"nccl_installed"`
	Checks             []Check `json:"checks"`
	// Witnesses has an entry for each witness and each floor that its cases used. The first release wrote none.
	Witnesses []Measurement `json:"witnesses"`
}

// Check is the outcome of a family or a sanitizer. Error and Floor are those of the case nearest to its floor, and nil
// where nothing was measured.
type Check struct {
	Name   string   `json:"name"`
	Status string   `json:"status"`
	Cases  int      `json:"cases"`
	Error  *float64 `json:"error"`
	Floor  *float64 `json:"floor"`
	Detail string   `json:"detail"`
}

// Measurement sums up the cases of one witness that share a floor. Error is their worst, and nil if one was not a number.
type Measurement struct {
	Family string   `json:"family"`
	Name   string   `json:"name"`
	Cases  int      `json:"cases"`
	Error  *float64 `json:"error"`
	Floor  float64  `json:"floor"`
}
