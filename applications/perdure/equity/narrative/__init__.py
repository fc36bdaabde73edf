"""Finding the sentences in which management explains its results. They are quoted, never paraphrased."""
