podExclude: []
