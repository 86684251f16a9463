informerMode: Dedicated
