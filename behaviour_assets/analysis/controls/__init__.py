"""Runtime controls: the rows of each data model, and a control's result on them."""
